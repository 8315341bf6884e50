"""A certificate authority for test origins."""

import ssl

import trustme


class Authority:
    def __init__(self, folder):
        self._ca = trustme.CA()
        self.file = str(folder / "origin-ca.pem")
        self._ca.cert_pem.write_to_path(self.file)

    def issue(self, *names):
        return self._ca.issue_cert(*names)

    def issue_for_client(self, user, organization):
        return self._ca.issue_cert("client.test", common_name=user, organization_name=organization)

    def server_context(self, *names):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.issue(*names).configure_cert(context)
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.file)
