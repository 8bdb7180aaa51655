import json

from hypothesis import given
from hypothesis import strategies as st

from hostd.api.gateway.body import Body

_TEXT = st.text('"\\{}[],: modelé\n')
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT | st.just("model"), inner, max_size=3),
)


@given(
    st.dictionaries(_TEXT, _VALUES, max_size=3), st.dictionaries(_TEXT, _VALUES, max_size=3), st.sampled_from([None, 2])
)
def test_fields_are_found_as_a_parser_finds_them_and_only_the_model_is_renamed(before, after, indent):
    fields = before | {"model": "asked"} | after | {"model": "asked"}
    body = Body(bytearray(json.dumps(fields, indent=indent, ensure_ascii=bool(indent)).encode()), "application/json")
    assert {name: body.value(name) for name in fields} == fields
    body.model = 'org/"served"'
    sent, size_bytes = body.to_send()
    assert (json.loads(sent), size_bytes) == (fields | {"model": body.model}, len(sent))


@given(st.binary() | _TEXT.map(str.encode), st.sampled_from(["", "multipart/form-data; boundary=m"]))
def test_a_body_that_makes_no_sense_is_passed_on_as_it_came(data, content_type):
    assert Body(bytearray(data), content_type).to_send() == (data, len(data))
