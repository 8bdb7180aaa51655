"""Hearing from systemd-logind that the box is about to shut down."""

from contextlib import suppress

_LOGIND = "org.freedesktop.login1"


async def shutdown_announced() -> bool:
    """Wait for that. Return False at once if there is no system bus."""
    # Imported here, since only a daemon in a unit needs the library.
    from jeepney import DBusErrorResponse, HeaderFields, MatchRule, MessageType, message_bus
    from jeepney.auth import AuthenticationError
    from jeepney.io.asyncio import open_dbus_connection

    rule = MatchRule(type="signal", sender=_LOGIND, interface=f"{_LOGIND}.Manager", member="PrepareForShutdown")
    with suppress(OSError, EOFError, AuthenticationError, DBusErrorResponse):
        async with await open_dbus_connection("SYSTEM") as bus:
            await bus.send(message_bus.AddMatch(rule))
            while True:
                header, body = (message := await bus.receive()).header, message.body
                # Anyone can address a signal to us. One with no address has passed the rule, which checks its sender.
                is_logind = header.message_type is MessageType.signal and HeaderFields.destination not in header.fields
                if is_logind and body == (True,):
                    return True
    return False
