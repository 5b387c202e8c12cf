"""What the clients saw, held against what the apps and the audit log wrote down."""

import json
import sqlite3
import threading
from collections import Counter, defaultdict
from contextlib import closing

from tests.door import ANSWERED, UNAVAILABLE
from tests.soak.app import TOOLS
from tests.soak.fleet import APPS, VISITOR

MAY_HAVE_RUN = "fleetdoor/mayHaveRun"
_AUDITED = "SELECT actor, target, outcome FROM audit WHERE action = 'tools/call'"


class Evidence:
    def __init__(self):
        self.counts = Counter()
        self.violations = defaultdict(list)  # by the promise that was broken
        self._answered = Counter()
        self._said_to_have_run, self._said_not_to_have_run = set(), {}
        self._lock = threading.Lock()

    def count(self, what, times=1):
        with self._lock:
            self.counts[what] += times

    def violate(self, promise, detail):
        with self._lock:
            self.violations[promise].append(str(detail)[:600])

    def judge_list(self, reply):
        """Returns the apps that it names as unavailable."""
        self.count("lists")
        if "result" not in reply:
            self.violate("every request is answered", reply)
            return set(APPS)
        meta = reply["result"]["_meta"]
        named = {entry["app"] for entry in meta.get(UNAVAILABLE, [])}
        whole = [app for app in APPS if app not in named] + [VISITOR] * (VISITOR in meta[ANSWERED])
        expected = [f"{app}_{tool}" for app in whole for tool in TOOLS]
        listed = [tool["name"] for tool in reply["result"]["tools"]]
        if listed != expected or meta[ANSWERED] != dict.fromkeys(whole, len(TOOLS)):
            found = {"amiss": set(listed) ^ set(expected), "named": named, "answered": meta[ANSWERED]}
            self.violate("a list has all of an app's tools or names it", found)
        self.count("lists that named an app", bool(named))
        return named

    def judge_call(self, caller, app, tool, arguments, reply):
        """Returns whether the app's own result came."""
        nonce, result = arguments["nonce"], reply.get("result", {})
        if "error" in reply:
            outcome = self._judge_error(app, nonce, reply["error"])
        elif result.get("isError"):
            outcome = self._judge_outage(app, nonce, result)
        else:
            outcome = "ok"
            self._said_to_have_run.add(nonce)
            self._judge_result(caller, app, tool, arguments, result)
        self.count("calls")
        self.count(f"calls: {outcome}")
        self.count("questions answered", outcome == "ok" and tool == "ask")
        with self._lock:
            self._answered[caller.name, f"{app}_{tool}", outcome] += 1
        return outcome == "ok"

    def _judge_error(self, app, nonce, error):
        if error["code"] == -32602 and error["message"].startswith("Unknown tool") and app in error["message"]:
            self._said_not_to_have_run[nonce] = error
            return "unknown"
        if error["code"] != -32602 or "asked this question has ended" not in error["message"]:
            self.violate("every request is answered", (app, nonce, error))
        return "error"

    def _judge_outage(self, app, nonce, result):
        meta, text = result.get("_meta", {}), result["content"][0]["text"]
        if [entry["app"] for entry in meta.get(UNAVAILABLE, [])] != [app]:
            self.violate("every reply is its call's own", (app, nonce, result))
        if meta.get(MAY_HAVE_RUN) and "did not run" not in text:
            return "interrupted"
        self._said_not_to_have_run[nonce] = text
        return "unavailable"

    def _judge_result(self, caller, app, tool, arguments, result):
        nonce, data = arguments["nonce"], result.get("structuredContent", {})
        expected = {"app": app, "nonce": nonce, "email": data.get("email", "")}
        expected |= {"answer": f"yes to {nonce}"} if tool == "ask" else {"padding": "x" * arguments.get("size", 0)}
        if not data == json.loads(result["content"][0]["text"]) == expected:
            self.violate("every reply is its call's own", (app, nonce, result))
        elif not (data["email"] == f"{nonce}@soak.io" if caller.trusted else data["email"].startswith("[PII_EMAIL_")):
            self.violate("only trusted callers see PII", (caller.name, data["email"]))

    def judge_records(self, folder):
        notes = Counter(tuple(line.split(" ")) for path in folder.iterdir() for line in path.read_text().splitlines())
        self.count("fault: garbage sent", notes.pop(("garbage", ""), 0))
        self.count("cancellations that reached the app", sum(what == "cancelled" for what, _ in notes))
        for (what, nonce), times in notes.items():
            if times > 1:
                self.violate("no call runs twice", f"{nonce} {what} {times} times")
        for nonce, words in self._said_not_to_have_run.items():
            if ("ran", nonce) in notes:
                self.violate('"did not run" is true', f"{nonce}: {words}")
        for nonce in self._said_to_have_run:
            if ("ran", nonce) not in notes:
                self.violate("every reply is its call's own", f"{nonce} has a result, and no app ran it")

    def judge_audit(self, door):
        """The log holds no arguments, so calls are matched in number, by caller, tool and outcome.

        Calls that a client abandons use another tool or another key, so that they cannot make up for a missing event.
        """
        with closing(sqlite3.connect(door.directory / "state" / "fleetdoor.db")) as database:
            rows = database.execute(_AUDITED).fetchall()
        self.count("audited calls", len(rows))
        audited = Counter((actor, target.rpartition("/")[2], outcome) for actor, target, outcome in rows)
        for call, missing in (self._answered - audited).items():
            self.violate("every answered call is audited", f"{missing} of {self._answered[call]} missing: {call}")
        if (verified := door.command("audit", "verify")).returncode:
            self.violate("the audit chain is whole", verified.stdout + verified.stderr)
