"""Reading and working a report in the browser."""

import numpy as np

TAB, ENTER, ESCAPE, RIGHT = "\ue004", "\ue007", "\ue00c", "\ue014"


def values(browser, selector, field="textContent"):
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element[arguments[1]])"
    return browser.execute_script(script, selector, field)


def text(browser, selector):
    (only,) = values(browser, selector)
    return only


def facts(browser, selector):
    return dict(zip(values(browser, f"{selector} dt"), values(browser, f"{selector} dd"), strict=True))


def rectangles(browser, selector):
    """(n, 4) left, top, right and bottom on the screen, of the elements that are visible."""
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter(element => element.checkVisibility({visibilityProperty: true}))
        .map(element => element.getBoundingClientRect()).map(r => [r.left, r.top, r.right, r.bottom])"""
    return np.array(browser.execute_script(script, selector)).reshape(-1, 4)


def is_in_sight(browser, selector):
    """Whether the element is whole on the screen, and no bar lies over its top or bottom."""
    script = """const element = document.querySelector(arguments[0]), r = element.getBoundingClientRect();
        const bar = (y) => document.elementFromPoint((r.left + r.right) / 2, y).closest(".bar, .readout");
        return r.left >= 0 && r.top >= 0 && r.right <= innerWidth && r.bottom <= innerHeight
            && [r.top + 1, r.bottom - 1].every(y => !bar(y) || bar(y).contains(element))"""
    return browser.execute_script(script, selector)


def hand(browser):
    from selenium.webdriver import ActionChains

    return ActionChains(browser, duration=0)


def press(browser, keys):
    hand(browser).send_keys(keys).perform()


def click(browser, selector):
    browser.find_element("css selector", selector).click()
