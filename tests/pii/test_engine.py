import json
import re

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.pii import Engine, ForeignToken
from tests.pii import evaluate, throughput
from tests.wire.chunks import seeded

KEY = bytes(range(64))
PATTERNS = {"EMPLOYEE": r"\bEMP-\d{6}\b", "CASE": r"^C/\d+$", "NOTE": r"née [^;]+"}
ENGINE = Engine(KEY, PATTERNS, ["salary", "name", "prénom"])
PLAIN = Engine(KEY, {}, [])
TOKEN = re.compile(r"\[PII_([A-Z]+)_[0-9A-Za-z]+\]")


def conceal(value, engine=ENGINE, **style):
    data = json.dumps(value, **style).encode()
    return json.loads((engine.conceal(msgspec.Raw(data), "ann", "crm") or [data])[0])


def restore(value, engine=ENGINE, caller="ann", scope="crm"):
    data = json.dumps(value).encode()
    return json.loads((engine.restore(msgspec.Raw(data), caller, scope) or [data])[0])


def labelled(value):
    """The value with each token shortened to <LABEL>."""
    return json.loads(TOKEN.sub(r"<\1>", json.dumps(value)))


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("to:\nnan@x.io\ttom@x.io\rb@x.io.", "to:\n<EMAIL>\t<EMAIL>\r<EMAIL>."),
        ("\nn@x.io 'legit@x.io' «björn@företag.se»", "\n<EMAIL> '<EMAIL>' «<EMAIL>»"),
        ("邮箱li@qq.com。 用户@例子.广告 иван@почта.рф 😀a@x.io", "邮箱<EMAIL>。 <EMAIL> <EMAIL> 😀<EMAIL>"),
        ("bob@x.io:hunter2 ?to=bob%40x.io&", "<EMAIL>:hunter2 ?to=<EMAIL>&"),
        ("\n415-867-2309,(415) 867-2309 +44 20 7183 8750 2024", "\n<PHONE>,<PHONE> <PHONE> 2024"),
        ("é536-22-8741\t078-05-1120 SSN 536228741", "é<SSN>\t<SSN> SSN <SSN>"),
        ("4242 4242 4242 4242 123, card id 4242424242424242.", "<CARD> 123, card id <CARD>."),
        ("BE68 5390 0754 7034 EUR\nNL91ABNA0417164300", "<IBAN> EUR\n<IBAN>"),
        ("a\nEMP-123456 TEMP-123456", "a\n<EMPLOYEE> TEMP-123456"),
        ("C/42", "<CASE>"),
        ('Ann née "Roy"\nJr; born', "Ann <NOTE>; born"),
        ("C:\\Users\\ann@x.io", "C:\\Users<TEXT><EMAIL>"),
        ("[PII_EMAIL_abc] and [PII_", "<TEXT> and <TEXT>"),
    ],
)
def test_pii_is_concealed_in_text_and_in_json_within_text(text, expected, ensure_ascii):
    concealed = conceal(text, ensure_ascii=ensure_ascii)
    assert labelled(concealed) == expected
    assert restore(concealed) == text
    nested = conceal(json.dumps([text], ensure_ascii=ensure_ascii))
    assert labelled(json.loads(nested)) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-04 14:22:01.123456 +0100, 1741098121123, 1741098121123456",
        "v10.0.19045.3803 pkg@1.2.3 pkg@1.2.3-beta.rc pkg@v1.2.x logo@2x.png icon@dark.svg",
        "42424242-4242-4242-4242-424242424242 9fceb02d4242424242424242f19372d61af8",
        "order 4242424242424242, 112-4839201-5573829, 4242424242424241",
        "$4,242,424.24 +4420718387.50 0.4242424242424242 4242424242424242.5",
        "203.120.145.118 2001:db8::7334",
        "git@github.com:a/b.git deploy@host.io:a/b.git ssh://me@host.io/a postgres://u:pw@db.host.io/a",
        "\n@app.route\n@pytest.mark.skip pii_scope PII_EMAIL_REGEX row[pii_fields]",
    ],
)
def test_other_identifiers_are_left_alone(text):
    data = json.dumps(text).encode()
    assert ENGINE.conceal(data, "ann", "crm") is None
    assert ENGINE.restore(data, "ann", "crm") is None


def test_untouched_bytes_stay_as_they_were():
    data = rb'{ "n" : 123456789012345678901234567890, "f":1.10, "ann@x.io":"\u00e9\/\u0041\ud800 ann@x.io" }'
    concealed, count = ENGINE.conceal(data, "ann", "crm")
    assert (concealed, count) == (data.replace(b"ann@x.io", conceal("ann@x.io").encode()), 2)
    assert ENGINE.restore(concealed, "ann", "crm") == (data, 2)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (rb'"ann\u0040x.io"', "ann@x.io"),
        (rb'"\u002B14158672309"', "+14158672309"),
        (rb'"C\/42"', "C/42"),
        (rb'"\u0045MP-123456"', "EMP-123456"),
        (rb'{"pr\u00E9no\u006d":"Zo\u00eb"}', {"prénom": "Zoë"}),
        (rb'"{\u0022name\u0022:\u0022Al\u0022}"', '{"name":"Al"}'),
    ],
)
def test_escapes_do_not_change_the_token(written, value):
    assert json.loads(ENGINE.conceal(written, "ann", "crm")[0]) == conceal(value, ensure_ascii=False)


def test_a_record_and_its_copies_in_text_get_the_same_tokens():
    record = {
        "name": 'Zoë "Z" O\\Neil\n',
        "salary": {"base": 5e4, "past": [-1, 10**30, True, None, ""], "ann@x.io": "ann@x.io"},
        "card": 4242424242424242,
        "ssn": 536228741,
        "surname": "Roy",
    }
    text = json.dumps(record, indent=2, ensure_ascii=False)
    result = {"structuredContent": record, "text": text, "deeper": json.dumps({"body": text}, ensure_ascii=False)}
    concealed = conceal(result)
    assert labelled(concealed["structuredContent"]) == {
        "name": "<FIELD>",
        "salary": {"base": "<FIELD>", "past": ["<FIELD>"] * 3 + [None, "<FIELD>"], "<EMAIL>": "<EMAIL>"},
        "card": "<CARD>",
        "ssn": "<SSN>",
        "surname": "Roy",
    }
    assert json.loads(concealed["text"]) == concealed["structuredContent"]
    assert json.loads(json.loads(concealed["deeper"])["body"]) == concealed["structuredContent"]
    assert restore(concealed) == result


def test_a_token_gives_the_plain_value_wherever_it_is_put():
    record = json.loads(conceal(json.dumps({"name": "José", "salary": 50, "note": "ask björn@x.se"})))
    name, salary, address = record["name"], record["salary"], record["note"].removeprefix("ask ")
    assert restore([name, f"Dear {name}", salary, f"{salary} EUR", {salary: 1}, address]) == [
        *("José", "Dear José", 50, "50 EUR", {"50": 1}, "björn@x.se")
    ]


def test_a_field_is_concealed_in_json_that_was_cut_short():
    result = ['{"salary": [1, 2', '{"name": "Ann Ro', 3, "kept"]
    assert labelled(conceal(result)) == ['{"salary": ["<FIELD>", "<FIELD>"', '{"name": "<FIELD>', 3, "kept"]


def test_a_pattern_stops_at_the_end_of_its_string():
    assert labelled(conceal({"a": "née Roy", "b": 1})) == {"a": "<NOTE>", "b": 1}


@pytest.mark.parametrize(
    ("regex", "text", "expected"),
    [
        (r"\bEMP-\d+", "\nEMP-1", "\n<X>"),
        (r"(?i)emp-\d+", "EmP-1", "<X>"),
        (r"\Bab\d|cd\d", "xab1", "x<X>"),
        (r"ID/é\d", "ID/é1", "<X>"),
        (r"^ID:\s\d$", "ID:\t1", "<X>"),
        (r"\b987\d{3}\b", 987123, "<X>"),
    ],
)
def test_a_lone_pattern_is_found(regex, text, expected):
    engine = Engine(KEY, {"x": regex}, [])
    assert labelled(conceal([text], engine)) == [expected]
    assert restore(conceal([text], engine), engine) == [text]


def test_only_real_binary_content_is_spared():
    def result(binary, other):
        return {
            "content": [
                {"data": binary, "type": "image"},
                {"type": "resource", "resource": {"uri": "a:b", "blob": binary}},
                {"type": "text", "data": other, "blob": other},
            ],
            "contents": [{"blob": binary, "uri": "a:b"}],
            "structuredContent": {"content": [{"type": "image", "data": other}]},
            "data": other,
        }

    base64 = "AAA/4242424242424242/AAA"
    assert labelled(conceal(result(base64, base64))) == result(base64, "AAA/<CARD>/AAA")
    assert labelled(conceal({"type": "image", "data": "ann@x.io"})) == {"type": "image", "data": "<EMAIL>"}


def test_a_form_may_still_ask_for_a_named_field():
    def question(address, default):
        schema = {"properties": {"name": {"type": "string", "maxLength": 9, "default": default}}}
        return {"message": address, "requestedSchema": schema}

    assert labelled(conceal(question("ann@x.io", "Ann"))) == question("<EMAIL>", "<FIELD>")


def test_a_token_is_bound_to_key_caller_and_scope():
    token = conceal("ann@x.io")
    assert restore(token, PLAIN) == "ann@x.io"
    for other in [{"caller": "bob"}, {"scope": "hr"}, {"caller": "annc", "scope": "rm"}]:
        with pytest.raises(ForeignToken, match="cannot be restored"):
            restore(token, **other)
    with pytest.raises(ForeignToken):
        restore(token, Engine(bytes(64), {}, []))


def test_a_damaged_token_is_refused():
    token = conceal("ann@x.io")
    damaged = [token[:length] for length in range(len("[PII_"), len(token))]
    damaged += [token[:index] + token[index + 1 :] for index in [0, *range(5, len(token))]]
    damaged += [token[1:-1], token.lower(), token.upper(), token[1:-1].lower(), token.replace("EMAIL", "PHONE")]
    damaged += ["\\" + token, token[:-1] + "\\]", token.replace("_", "\\_"), f"%5B{token[1:-1]}%5D"]
    for text in damaged:
        with pytest.raises(ForeignToken):
            restore({"good": token, "bad": f"to {text} now"})


@pytest.mark.parametrize(
    ("key", "patterns", "fields", "message"),
    [
        (b"short", {}, [], "64 bytes"),
        (KEY, {"OK": "a", "BAD": "(?<=a)b"}, [], "'BAD'"),
        (KEY, {"ALL": "a*"}, [], "'ALL'.*empty"),
        (KEY, {"START": r"\Aa"}, [], "'START'.*use"),
        (KEY, {"a b": "a"}, [], "'a b'.*label"),
        (KEY, {}, ["content"], "'content'"),
        (KEY, {}, [""], "no letter"),
    ],
)
def test_bad_settings_are_named(key, patterns, fields, message):
    with pytest.raises(ValueError, match=message):
        Engine(key, patterns, fields)


PIECES = st.sampled_from(
    [
        *("ann@x.io", "ö@x.se", "4242424242424242", "536-22-8741", "+14158672309", "NL91ABNA0417164300", "EMP-123456"),
        *("C/1", "née ", "ssn", "phone", '"name":', '"salary": ', '\\"name\\":', "true", "1.5", "u0040", "u0022"),
        *("[PII_", "pii_email_", "PII\\_CARD\\_", "a" * 16, conceal("ann@x.io"), "\\u00f6", "\\u005c", "\\u005b"),
        *'\\\\""[]{},:; \n_@.-n/é😀\ud800',
    ]
)
TEXTS = st.lists(PIECES | st.text(max_size=2), max_size=10).map("".join)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.just(-4242424242424242),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "salary", "ssn", "data"]) | TEXTS, inner, max_size=3)
        | st.builds(json.dumps, inner, indent=st.sampled_from([None, 1]), ensure_ascii=st.booleans())
    ),
    max_leaves=8,
)
DISGUISES = st.sampled_from([b"", b"@", b"P", b"/", b"_", b'\\"', b"\\\\"])


@settings(seeded, max_examples=500)
@example('{"name":[\\5', True, b"")
@example("\\u005bpii_email_", True, b"\\\\")
@given(VALUES, st.booleans(), DISGUISES)
def test_restore_undoes_conceal_for_any_json(value, ensure_ascii, disguise):
    data = json.dumps(value, ensure_ascii=ensure_ascii).encode(errors="backslashreplace")
    data = re.sub(rb"\\.|.", lambda unit: b"\\u%04x" % disguise[-1] if unit[0] == disguise else unit[0], data)
    concealed, count = ENGINE.conceal(data, "ann", "crm") or (data, 0)
    restored, undone = ENGINE.restore(json.dumps(json.loads(concealed)).encode(), "ann", "crm") or (data, 0)
    assert (json.dumps(json.loads(restored)), undone) == (json.dumps(json.loads(data)), count)


def test_the_tuning_samples_are_all_right():
    right, wrong, missed = evaluate.score("tuning")
    assert (right.total(), wrong, missed) == (41, {}, {})


def test_the_benchmark_scans_texts_that_hold_no_pii():
    for kind in throughput.WITHOUT_PII:
        assert PLAIN.conceal(throughput.result_of(kind, 100_000), "ann", "crm") is None
    assert list(throughput.measure([100_000], ["logs"])["logs"]) == [100_000]
