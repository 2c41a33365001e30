# The agent of the trials in agent_work.py: sh agent.sh LEDGER
prompt=$(cat)
token="t$$x"
echo "$PITON_NODE $token" >> "$1"
case $PITON_NODE in
tune*)
  echo "$token" | tee -a src/all "src/$PITON_CANDIDATE" ;;
plan)
  echo '{"nodes": {'
  echo '"a": {"run": "echo a '$token' >> src/all", "writes": ["src/all"]},'
  echo '"b": {"run": "echo b '$token' >> src/all", "writes": ["src/all"], "needs": ["a"]}}}' ;;
work)
  echo "$prompt" | grep -o 'Item-[a-z]*' | head -n 1 | tee -a src/all ;;
esac
