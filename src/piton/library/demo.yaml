# Needs only bash and awk, and writes nothing outside the run's own folder.
version: 2
goal: Count the primes below a limit in two ways, and see that they agree
inputs:
  limit: {type: integer, default: 20000}
verify: agree
outputs:
  primes: ${{ nodes.sieve.output }}
nodes:
  # These three have no needs, so they start together.
  sieve: |
    sleep 0.5
    awk -v n="$INPUT_LIMIT" 'BEGIN {
      for (i = 2; i < n; i++) if (!(i in out)) { count++; for (j = i * i; j < n; j += i) out[j] }
      print count + 0
    }'
  divide:
    for_each: [0, 1, 2]                      # one instance for each remainder
    run: |
      sleep 0.5
      awk -v n="$INPUT_LIMIT" -v part="$ITEM" 'BEGIN {
        for (i = 2 + part; i < n; i += 3) {
          for (d = 2; d * d <= i && i % d; d++);
          count += d * d > i
        }
        print count + 0
      }' > "$PITON_OUTPUT"
  flaky:
    attempts: 3                              # it fails once on purpose, and is tried again
    backoff: 300ms
    run: test "$PITON_ATTEMPT" -gt 1 || { echo "connection reset" >&2; exit 1; }

  counted:                                   # no body, so it is a join
    needs: [sieve, divide, flaky]

  draft:
    needs: [counted]
    env:
      COUNT: ${{ nodes.sieve.output }}       # values reach a shell only as variables
      ROUND: ${{ round }}
    run: |
      echo "There are $COUNT primes."
      if [ "$ROUND" -gt 1 ]; then echo "The limit was $INPUT_LIMIT."; fi
  review:
    needs: [draft]
    env: {TEXT: "${{ nodes.draft.output }}"}
    run: grep -q limit <<<"$TEXT" || { echo "the draft must name the limit" >&2; exit 1; }
    back: {to: draft, max: 2}                # a failure sends the work back

  agree:
    needs: [review]
    run: [test, "${{ nodes.sieve.output }}", -eq, "${{ nodes.divide.output | sum }}"]
