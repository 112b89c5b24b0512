"""The page, in a real browser and against the real server."""

import signal

import pytest
from http_fixtures import Server, bearer, serve, token_section, until  # noqa: F401
from page_fixtures import Browser, populate
from support import Gate, make_adapter, write

MARKUP = "<img src=x onerror=alert(1)><b>'&amp;</b>"
TAB, ENTER = "\ue004", "\ue007"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.driver.quit()


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    gate = Gate(tmp_path_factory.mktemp("site"))
    releases = populate(gate, MARKUP)
    server = Server(gate)
    server.releases = releases
    yield server
    server.stop()


@pytest.fixture
def page(browser):
    browser.look()
    yield browser
    assert browser.complaints() == []


def views(site):
    found = site.releases
    return [f"{site.url}/#/{place}" for place in (
        "", "slots/prod", "slots/cust-globex", "slots/prod/events/3", "slots/cust-acme/events/1",
        *(f"releases/{found[label]}" for label in ("v12", "support", "april")),
        f"releases/{found['v11']}/diff/{found['v12']}", f"releases/{found['march']}/diff/{found['april']}")]


def test_the_page_is_served_under_a_strict_policy_and_may_be_linked_to(serve):
    reply = serve().exchange("GET", "/", None, {"Sec-Fetch-Site": "cross-site"})
    policy = reply.headers["Content-Security-Policy"]
    assert reply.status == 200 and "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy


def test_all_slots_are_seen_at_a_glance(page, site):
    assert "5 slots, of which 2 need attention" in page.open(site.url, "Slots")
    rows = {row.split()[0]: row for row in page.texts("tbody tr")}
    for words in ["Live", "v12" + MARKUP, site.releases["v12"][7:19], "UTC", "ana" + MARKUP]:
        assert words in rows["prod"]
    assert "Overridden" in rows["cust-acme"] and "Revoked" in rows["cust-globex"]


def test_a_refusal_is_followed_from_the_timeline_to_its_report(page, site):
    page.open(site.url)
    page.follow("prod", "prod")
    refused, promoted, first = page.texts(".timeline li")
    assert refused.startswith("Refused") and page.texts(".timeline .cause")[0] in refused
    assert "a week in staging" + MARKUP in promoted and first.startswith("Activated")
    page.follow("Event 3", "Event 3")
    assert page.driver.current_url.endswith("/#/slots/prod/events/3") and page.texts("h2")[0].startswith("Failed")
    assert "adapter_model.safetensors" in "".join(page.texts(".check.bad"))
    page.driver.back()
    page.shows("prod")


def test_a_release_shows_its_signer_files_history_and_difference(page, site):
    text = page.open(f"{site.url}/#/releases/{site.releases['v12'][:19]}", "Release v12")
    for words in ["Live in prod", "staging", "release.pub", "adapter_model.safetensors", "example/tiny", "1.71"]:
        assert words in text
    page.driver.find_element("id", "other").send_keys("staging", ENTER)
    page.shows("From v13")
    rows = [" ".join(row.split()) for row in page.texts("tbody tr")]
    assert "eval_loss 1.64 1.71 +0.07" in rows and "adapter.rank 4 3" in rows
    assert [row.split(".md ")[1].split()[0] for row in rows if row.startswith("notes-")] == ["Added", "Removed"]


def test_lineage_and_pins_are_drawn(page, site):
    def boxes():
        return page.value("[...document.querySelectorAll('.graph title')].map(e => e.textContent)")

    assert "trained on withdrawn data" in page.open(f"{site.url}/#/releases/{site.releases['support']}")
    assert boxes()[1:] == ["adapter: sft", "adapter: dpo", "this release: support" + MARKUP]
    page.open(f"{site.url}/#/slots/churn")
    page.follow("What changed", "From march")
    rows = [" ".join(row.split()) for row in page.texts("tbody tr")]
    assert "metrics/auc 0.871 0.884 +0.013" in rows and "run_config/seed 7 8" in rows
    assert "dataset/data" in page.follow("april", "Release april")
    assert {"checkpoint", "dataset", "data", "eval_report"} <= {box.split(":")[0] for box in boxes()}


def test_markup_stays_text_and_every_view_fits_a_phone(page, site):
    page.look(width=360, scheme="dark")
    for url in views(site):
        assert MARKUP in page.open(url), url
        assert page.value("document.querySelectorAll('main img, main b').length") == 0
        assert page.value("document.documentElement.scrollWidth <= document.documentElement.clientWidth"), url
    dark = page.value("getComputedStyle(document.body).backgroundColor")
    page.look()
    assert page.value("getComputedStyle(document.body).backgroundColor") != dark
    assert MARKUP.replace("/", "") in page.open(f"{site.url}/#/slots/{MARKUP.replace('/', '')}", "could not be loaded")


def test_it_works_by_keyboard(page, site):
    page.open(site.url)
    page.type(TAB)
    page.type(ENTER)
    page.shows("churn")
    assert page.value("document.activeElement.tagName") == "H1"
    page.driver.find_element("name", "text").send_keys(site.releases["v11"][7:19], ENTER)
    page.shows("Release v11")


def test_empty_missing_loading_and_failed_views_say_so(page, serve):
    server = serve()
    assert "no slots yet" in page.open(server.url)
    for place in ["slots/none", "releases/sha256:" + "0" * 64, "nowhere"]:
        page.open(f"{server.url}/#/{place}", "Not found")
    server.process.send_signal(signal.SIGSTOP)
    page.value("location.hash = '#/'")
    until(lambda: page.texts("[role=status]") == ["Loading…"])
    server.kill()
    assert "does not answer" in page.shows("could not be loaded")
    server.listen = f"127.0.0.1:{server.port}"
    server.start()
    page.driver.find_element("css selector", "main button").click()
    page.shows("Slots")


def test_without_the_token_no_data_is_shown(page, gate, serve):
    gate.run("pin", make_adapter(gate.tmp / "a"))
    gate.run("activate", "prod", "a", "--label", "hush")
    gate.configure(token_section(gate, "ana", "read"))
    server = serve()
    assert "hush" not in page.open(server.url + "/#/slots/prod", "needs a token")
    page.type("wrong", ENTER)
    until(lambda: "not accepted" in "".join(page.texts("[role=alert]")))
    page.type("ana-secret", ENTER)
    assert "hush" in page.shows("prod") and "secret" not in page.driver.current_url
    page.driver.refresh()
    page.shows("prod")
    page.driver.find_element("id", "forget").click()
    assert "hush" not in page.shows("needs a token")
    server.exchange("GET", "/v1/gate/slots", None, bearer("ana")).expect(200)


def test_long_lists_are_paged_and_a_machine_that_is_behind_says_so(page, gate, serve):
    gate.configure("[store]\nurl = store\n")
    for number in range(120):
        write(make_adapter(gate.tmp / "a") / f"notes/{number:03}", "")
    fingerprint = gate.json("pin", "a")["fingerprint"]
    gate.run("activate", "s", "a", "--home", "elsewhere")
    other = serve("--home", "elsewhere")
    for number in range(55):
        other.post("/v1/gate/slots/s/activate", {"target": fingerprint, "if_active": "none"}).expect(409)
    server = serve()
    assert "Out of sync" in page.open(server.url)
    page.open(server.url + "/#/slots/s")
    assert len(page.texts(".timeline li")) == 50
    assert "Event 1" in page.follow("Older", "s") and len(page.texts(".timeline li")) == 6
    assert "notes/097" in page.open(f"{server.url}/#/releases/{fingerprint}")
    text = page.follow("Next files", "Release")
    assert "notes/098" in text and "notes/097" not in text and "Next files" not in text
