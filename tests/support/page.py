"""Find things on the web page."""

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


def address(served, run, place=""):
    return f"{served.told['link']}&run={run.removeprefix('runs/')}{place}"


def show(scope, name):
    scope.get_by_role("tab", name=name, exact=True).click()


def node(page, name):
    return page.locator(f'.graph [data-node="{name}"]')


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)
