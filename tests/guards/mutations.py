"""Each guard, unplugged, for `python -m tests.mutants`. A row has the fields of its `Mutant`."""

APP, FRONT, IDENTITY = "gateway/app.py", "gateway/doors/front.py", "gateway/doors/identity.py"
NETWORK, PII = "gateway/doors/network.py", "gateway/guards/pii.py"


def _row(file, old, new, test):
    return file, old, new, [f"tests/{test}"]


MUTATIONS = {
    "let-everyone-in": _row(
        "gateway/cli/running.py",
        "Public(identity) if identity else self.gateway.local",
        "self.gateway.local",
        "guards/test_routes.py::test_every_route_that_is_not_open_refuses_a_bad_credential[missing]",
    ),
    "open-every-page": _row(
        FRONT,
        "if path in behind.open_pages:",
        "if True:",
        "guards/test_routes.py::test_every_route_that_is_not_open_refuses_a_bad_credential[wrong]",
    ),
    "ignore-revocation": _row(
        IDENTITY,
        " for key in found if not key.revoked}",
        " for key in found}",
        "guards/test_identity.py::test_the_revoke_command_stops_that_key_alone",
    ),
    "ignore-expiry": _row(
        IDENTITY,
        "if expiry and credential.expires <= time():",
        "if False:",
        "guards/test_identity.py::test_a_stream_ends_when_its_key_expires[modern]",
    ),
    "keep-revoked-streams": _row(
        "gateway/doors/replies.py",
        "self.lapse = lapse\n            self.cancel()",
        "pass",
        "guards/test_identity.py::test_revoking_a_key_ends_its_streams_and_calls[modern]",
    ),
    "allow-any-address": _row(
        NETWORK,
        "for block in server.allowed_ips]",
        "for block in ()]",
        "guards/test_network.py::test_an_address_that_is_not_allowed_gets_the_probes_alone_and_is_recorded",
    ),
    "believe-any-proxy": _row(
        NETWORK,
        "for block in server.trusted_proxies]",
        "for block in ['0.0.0.0/0']]",
        "guards/test_network.py::test_only_allowed_addresses_get_in_and_only_proxies_speak_for_others",
    ),
    "allow-any-origin": _row(
        NETWORK,
        "if origin in self._origins:",
        "if True:",
        "guards/test_network.py::test_any_other_origin_is_refused_even_with_a_key[null]",
    ),
    "unplug-the-policy": _row(
        APP,
        "handler = self.policy.guard(handler)",
        "pass",
        "guards/test_policy.py::test_the_gate_lists_every_app_and_calls_nothing",
    ),
    "unplug-confirm": _row(
        APP,
        "handler = confirmed(handler)",
        "pass",
        "guards/test_confirm.py::test_the_person_sees_the_call_and_it_runs_once_they_approve[modern]",
    ),
    "unplug-the-callers-limit": _row(
        APP,
        "handler = self.limiter.guard(handler)",
        "pass",
        "guards/test_limits.py::test_one_allowance_covers_every_connection_method_and_route",
    ),
    "unplug-the-apps-limit": _row(
        "gateway/guards/limit.py",
        "in_flight() >= self.limits.max_calls_per_app",
        "False",
        "guards/test_limits.py::test_a_full_app_refuses_at_once_and_the_others_serve",
    ),
    "unplug-pii": _row(
        APP,
        "handler = guard.handle",
        "pass",
        "guards/test_pii.py::test_an_untrusted_caller_gets_tokens_and_a_trusted_one_the_original[modern]",
    ),
    "send-tokens-to-apps": _row(
        PII,
        "if restored is not None:",
        "if False:",
        "guards/test_pii.py::test_a_read_followed_by_a_write_loses_nothing[modern]",
    ),
    "unplug-the-audit": _row(
        APP,
        "handler = audited(handler, self.journal)",
        "pass",
        "guards/test_audit.py::test_each_call_and_refusal_is_recorded_before_it_is_answered[modern]",
    ),
    "answer-before-the-record": _row(
        "gateway/guards/audit.py",
        "await journal.write(_event(call, of_outcome(outcome), began))",
        "journal.note(_event(call, of_outcome(outcome), began))",
        "guards/test_audit.py::test_an_answer_waits_for_its_record",
    ),
    "skip-the-chains-head": _row(
        "gateway/store/audit.py",
        'if (seq, state) != self._end("head"):',
        "if False:",
        "store/test_chain.py::test_tampering_is_found_and_later_events_do_not_hide_it[truncated]",
    ),
    "renew-any-apps-grant": _row(
        "gateway/doors/delegation.py",
        " or asker != Caller(APP_PREFIX + grant.app)",
        "",
        "guards/test_delegation.py::test_a_grant_gives_a_new_token_to_its_own_app_alone",
    ),
}
