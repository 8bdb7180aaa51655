"""The box proves that it knows a token, only at its own address, and only to a caller that knows it too."""

import hashlib
import hmac

CHALLENGE = "ab" * 32


def signature(token, signer, address):
    text = f"hostd {signer} {CHALLENGE} {address.replace(':', ' ')}"
    return hmac.new(hashlib.sha256(token.encode()).digest(), text.encode(), "sha256").hexdigest()


def test_a_proof_is_bound_to_a_token_in_force_and_to_the_address_and_is_no_token(box):
    own = box.start().client.status()["listen"]
    token = box.client.create_token("home", read_only=True)["token"]

    def ask(token, address, over_tcp=True, **changes):
        body = {"challenge": CHALLENGE, "signature": signature(token, "caller", address)} | changes
        return box.request("POST", "/v1/sign-in/proof", body, over_tcp=over_tcp)

    for each in (token, (box.state / "token").read_text().strip()):
        assert ask(each, own).body == {"signature": signature(each, "box", own)}
    for signer in ("caller", "box"):
        assert box.request("GET", "/v1/status", over_tcp=True, token=signature(token, signer, own)).status == 401
    assert ask("wrong", own).status == 403
    assert ask(token, own.replace("127.0.0.1", "192.0.2.1")).status == ask(token, "127.0.0.1:1").status == 403
    assert ask(token, own, signature="é" * 64).status == ask(token, own, challenge="a b").status == 422
    assert ask(token, own, over_tcp=False).status == 422
    box.client.revoke_token("home")
    assert ask(token, own).status == 403
