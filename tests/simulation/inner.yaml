outputs: {side: "${{ nodes.last.output }}"}
nodes:
  first: {run: first, attempts: 2}
  last: {run: last, needs: [first]}
