# The agent of stock_agent.py. It is shell because some 200 of these start, and Python is slow to.
home=$1
node=${PITON_NODE##*/}
node=${node%%\[*}

count=0
for earlier in "$home/asked/$node".*; do
    [ -e "$earlier" ] && count=$((count + 1))
done
prompt=$home/asked/$node.$count.$$
cat >"$prompt"
[ -e "$home/overruled/$node.$count" ] && exec sh "$home/overruled/$node.$count"

form=$(sed -n '/^## Rules/h; /^## Rules/!H; ${x;p;}' "$prompt")
while read -r field answer; do
    case $form in *\"$field\"*) printf '%s\n' "$answer"; exit ;; esac
done <"$home/shaped"

case $node in
execute | make | implement | finish) echo "fixed = True" >>app.py ;;
build) echo "fixed = True" >>app.py && mkdir -p tests && touch tests/regression ;;
reproduce) mkdir -p tests && touch tests/regression ;;
write | slice)
    file=${form#*Change only files that match \"}
    echo text >"${file%%\"*}"
    ;;
esac
echo "What $node found."
