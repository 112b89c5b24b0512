"""A headless Chromium, and a home with something for each view of the page to show."""

import os
import shutil
import subprocess

import pytest
from bundle_fixtures import Project
from http_fixtures import until
from lineage_fixtures import make_chain
from support import flip, make_adapter, write

# Keeps Chromium from asking any other machine for anything.
OFFLINE = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
           "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
           "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser:
    def __init__(self, profile):
        webdriver = pytest.importorskip("selenium.webdriver", reason="needs Selenium (python3-selenium)")
        if not shutil.which("chromium") or not shutil.which("chromedriver"):
            pytest.skip("needs chromium and chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for argument in [*OFFLINE, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(argument)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
        self.driver = webdriver.Chrome(options=options, service=service)
        self.look()

    def look(self, width=1100, height=800, scheme="light"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def texts(self, selector):
        return self.driver.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)",
                                          selector)

    def shows(self, title):
        """Waits for the view whose heading holds `title`, and gives its text."""
        until(lambda: any(title in text for text in self.texts("main[aria-busy=false] h1")), pause=0.02)
        return self.texts("main")[0]

    def open(self, url, title=""):
        self.driver.get("about:blank")
        self.driver.get(url)
        return self.shows(title)

    def follow(self, text, title):
        """Clicks the first link that holds `text`."""
        self.driver.execute_script("document.querySelector('h1').remove()")
        self.driver.find_element("partial link text", text).click()
        return self.shows(title)

    def type(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def complaints(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]


def populate(gate, odd=""):
    """Gives the fingerprints by label. `odd` goes into every text that a user or an artifact chooses."""
    subprocess.run("openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out release.pem && "
                   "openssl pkey -in release.pem -pubout -out release.pub", shell=True, cwd=gate.tmp, check=True)
    found = {}

    def run(actor, *arguments, status=0):
        gate.run(*arguments, status=status, env={"PROVGATE_ACTOR": actor + odd})

    for seed, (label, loss) in enumerate([("v11", 1.92), ("v12", 1.71), ("v13", 1.64), ("v14", 1.6)]):
        path = make_adapter(gate.tmp / label, seed=seed, rank=2 + seed)
        write(path / "eval_results.json", {"eval_loss": loss, "eval_accuracy" + odd: 0.81 + seed / 50, "epoch": 3})
        write(path / f"notes-{label}{odd.replace('/', '')}.md", label)
        found[label] = gate.json("sign", path, "--key", "release.pem")["fingerprint"]
    signed = ["--key", "release.pub"]
    run("ci", "activate", "prod", "v11", *signed, "--label", "v11" + odd)
    run("ci", "activate", "staging", "v12", *signed, "--label", "v12" + odd)
    run("ana", "promote", "staging", "prod", "--reason", "a week in staging" + odd)
    run("ci", "activate", "staging", "v13", *signed, "--label", "v13" + odd)
    flip(gate.tmp / "v13/adapter_model.safetensors", -4)
    write(gate.tmp / f"v13/extra{odd.replace('/', '')}.bin", "x")
    run("ci", "activate", "prod", "v13", *signed, "--label", "v13" + odd, status=1)
    write(gate.tmp / "small.yaml", "version: 1\nassert: [{fact: adapter.rank, max: 4}]\n")
    run("raj", "activate", "cust-acme", "v14", "--policy", "./small.yaml", "--label", "v14" + odd, "--allow-mismatch",
        "--reason", "a larger rank, agreed for the pilot" + odd)

    chain = make_chain(gate.tmp / "chain", "sft", "dpo", "support")
    gate.run("pin", make_adapter(chain, seed=9))
    found["support"] = gate.run("fingerprint", chain).out.strip()
    run("ci", "activate", "cust-globex", chain, "--label", "support" + odd)
    run("kim", "revoke", found["support"], "--reason", "trained on withdrawn data" + odd)

    project = Project(gate)
    for label, seed, auc in [("march", 7, 0.871), ("april", 8, 0.884)]:
        project.write("run.json", {"seed": seed, "note": odd * seed})
        project.write("model/config.json", {"width": seed})
        project.report(metrics={"auc": auc})
        found[label] = project.pack()
        run("ci", "activate", "churn", found[label], "--label", label + odd)
    return found
