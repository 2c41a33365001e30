"""Find things on the web page."""

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


def node(page, name):
    return page.locator(f'.graph [data-node="{name}"]')


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)
