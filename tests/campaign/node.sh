# The body of every node, check and agent: sh node.sh ROLE
# A line of the ledger is: what, node, round, attempt, this process's token, and a detail.
token="t$$x"
note() { echo "$1 $PITON_NODE $ROUND $PITON_ATTEMPT $token $2" >> ../ledger; }

# The system frees this lock when the last process of a copy is gone, and no sooner.
exec 9> "../locks/$PITON_NODE"
flock -n 9 || note overlap

case $1 in
reconcile) grep -qF "effect $PITON_NODE " ../ledger && exit 0 || exit 10 ;;
check) echo checking; sleep "$NAP"; note checked; exit 0 ;;
agent) cat > /dev/null ;;
esac

note begin "$SAW"
sleep "$NAP"
code=0
case $1 in
once) note effect; sleep "$NAP" ;;
loud) head -c 150000 /dev/zero | tr '\0' . ;;
flaky) [ "$PITON_ATTEMPT" = 2 ] || code=3 ;;
looping) [ "$ROUND" -ge 2 ] || code=4 ;;
failing) [ -e ../mended ] || code=7 ;;
esac
echo "$token"
note end $code
exit $code
