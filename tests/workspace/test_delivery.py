"""A merge delivers what the node's check saw, and the report names the rest."""

import os


def test_permissions_and_links_arrive_and_what_cannot_is_named(repo):
    repo.write(".gitignore", "/graph.yaml\n/.piton/\nbuild/\n*.log\n__pycache__/\n")
    (repo.path / "src/b.txt").chmod(0o600)
    repo.graph("""
        isolation: node
        workspace: {setup: touch src/setup.log}
        nodes:
          make:
            run: |
              cd src; mkdir -p build empty new/__pycache__ new/build
              touch build/x.py new/a.py new/build/y.py new/__pycache__/a.pyc ../elsewhere.log
              echo secret > key; chmod 600 key; echo more >> b.txt; chmod 775 b.txt
              ln -s "$PWD/a.txt" link
            writes: [src/**]
            check: test -f src/link
    """)
    repo.run()

    src = repo.path / "src"
    assert [(src / name).stat().st_mode & 0o777 for name in ("key", "b.txt")] == [0o600, 0o700]
    assert os.readlink(src / "link") == "a.txt"
    left = repo.status()["nodes"]["make"]["changes"]["left_behind"]
    assert left == ["src/build/", "src/empty/", "src/new/build/"]
    (note,) = (one for one in repo.json("report")["uncertainty"] if one["kind"] == "left_behind")
    assert "`src/build/`" in note["text"]


def test_a_merge_that_combines_edits_has_the_checks_run_again(repo):
    repo.graph(f"""
        isolation: node
        nodes:
          fix:
            run: sed -i s/one/1/ src/a.txt; sed -i s/six/6/ {repo.path}/src/a.txt
            writes: [src/**]
            check: grep -q six src/a.txt
    """)
    repo.run(code=1)
    assert repo.status()["nodes"]["fix"]["failure"]["kind"] == "check"


def test_the_report_says_where_uncommitted_lines_are_that_a_node_removed(repo):
    repo.write("src/b.txt", "b\nmine\n")
    repo.write("src/kept.txt", "mine\n")
    repo.write("src/my picture.bin", "\0mine")
    repo.graph("""
        isolation: node
        nodes:
          first: {run: cd src; echo 1 | tee a.txt new.txt >> kept.txt, writes: [src/**]}
          second:
            needs: [first]
            run: cd src; rm new.txt *.bin; git checkout main -- b.txt
            writes: [src/**]
    """)
    repo.run()
    (note,) = (one for one in repo.json("report")["uncertainty"] if one["kind"] == "overwritten")
    names = [name for name in note["text"].split("`")[1::2] if ":" in name]
    assert [repo.git("show", name) for name in names] == ["b\nmine", "\0mine"]
