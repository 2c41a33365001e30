version: 2
goal: slugify() turns any title into a clean address, with tests that show it
tests: [test_slug.py]

nodes:
  implement:
    use: build
    agent: |
      Write slugify() in slug.py. A slug is lower case, and holds only ASCII letters and
      digits, with one hyphen between words. Accented letters lose their accents.
      Add a test to test_slug.py for each rule that has none.
    writes: [slug.py, test_slug.py]

  test:
    needs: [implement]
    run: python3 -B -m unittest -v
    back: {to: implement, max: 2} # on a failure, with the output

  review:
    needs: [test]
    gate: |
      Does slugify() follow every rule, and would the tests notice if it did not? The rules:
      lower case; only ASCII letters and digits; one hyphen between words; accents dropped.
    back: {to: implement, max: 2} # on "revise", with the findings

  show:
    needs: [review] # only on "accept"
    run: python3 -B -c 'from slug import slugify; print(slugify("Crème Brûlée, Again!"))'

verify: review
outputs:
  slug: ${{ nodes.show.output }}
