goal: One of each thing that a journal holds
inputs:
  who: {default: 세계}
limits: {retries: 5}
outputs:
  greeting: ${{ nodes.draft.output }}
  size: ${{ nodes.large.output | length }}
  parts: ${{ nodes.parts.output }}
criteria:
  - {claim: The note exists, check: test -s note.txt}
nodes:
  large: head -c 70000 /dev/zero | tr '\0' x
  flaky: {attempts: 2, run: test "$PITON_ATTEMPT" = 2}
  never: {if: "false", run: "false"}
  tolerated: {optional: true, run: "false"}
  parts:
    for_each: [one, {n: 2}]
    graph:
      inputs: {part: {}}
      outputs: {said: "${{ nodes.say.output }}"}
      nodes: {say: echo "$INPUT_PART"}
    with: {part: "part ${{ item }}"}
  note:
    run: test -e note.txt
    repair: {run: echo mended > note.txt}
    produces: [note.txt]
  draft:
    needs: [flaky]
    env: {ROUND: "${{ round }}"}
    run: echo "hello $INPUT_WHO, round $ROUND"
  review:
    needs: [draft]
    gate: Is it the second round?
    back: {to: draft}
  idea: {turn: Name a colour}
  ask: {needs: [review, idea], approve: Go on?}
  slow:
    needs: [ask, large, parts, note]
    run: touch began; while [ -e hold ]; do sleep 0.02; done
  ship:
    needs: [slow]
    access: external
    run: echo ship >> trace.txt
