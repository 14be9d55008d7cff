"""A real SMTP server on loopback. Like a strict Postfix, it refuses a client that greets with a bare name."""

import email
import email.policy
import re
import ssl
from contextlib import contextmanager

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.servers import free_port

PASSWORD = "hunter2 @/:%#"
_FULL_NAME = re.compile(r"\[([0-9.]+|IPv6:[0-9a-f:]+)\]|([a-z0-9-]+\.)+[a-z]+", re.IGNORECASE)


class MailServer:
    def __init__(self):
        self.port = free_port()
        self.refusals = {}
        """The answer to RCPT, by address."""
        self.mails = []

    def settings(self, **keys):
        return {
            "email": {"host": "127.0.0.1", "port": self.port, "address": "dq@example.com", "name": "Кач, DQ"} | keys
        }

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not _FULL_NAME.fullmatch(session.host_name):
            return "504 5.5.2 Helo command rejected: need fully-qualified hostname"
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients, mail.size = envelope.rcpt_tos, len(envelope.content)
        mail.greeting = session.host_name
        mail.text, mail.html = (mail.get_body((kind,)).get_content() for kind in ("plain", "html"))
        mail.files = {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}
        self.mails.append(mail)
        return "250 OK"

    @contextmanager
    def serving(self, security="none", certificate=None, password=None, **options):
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            options |= (
                {"ssl_context": context}
                if security == "implicit"
                else {"tls_context": context, "require_starttls": True}
            )
        if password:

            def authenticate(server, session, envelope, mechanism, login):
                return AuthResult(success=(login.login, login.password) == (b"dq", password.encode()), handled=False)

            options |= {
                "authenticator": authenticate,
                "auth_required": True,
                "auth_require_tls": security == "starttls",
            }
        controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=60, **options)
        controller.start()
        try:
            yield self
        finally:
            controller.stop()
