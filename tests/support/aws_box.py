"""AWS's own clients in a sandbox, pointed at a local moto server."""

from .aws_calls import make_client
from .aws_origin import KEY_ID, SECRET_KEY, TOKEN
from .programs import BIN


class AwsBox:
    def __init__(self, box, moto, session):
        self.box, self._moto, self._session = box, moto, session
        box.values += [KEY_ID, SECRET_KEY, TOKEN]
        box.secret("set", "aws", "--host", "origin.test", value=f"{KEY_ID}:{SECRET_KEY}:{TOKEN}")

    def cli(self, *arguments):
        variables = {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
        return self.box.run(BIN / "aws", "--endpoint-url", self._moto.url, *arguments, env=variables)

    def client(self, service, **options):
        """A client with what `sbx env` gave, which tries again as often as SDKs do by default."""
        env = self.box.env
        usual = {
            "key_id": env["AWS_ACCESS_KEY_ID"],
            "secret_key": env["AWS_SECRET_ACCESS_KEY"],
            "endpoint": self._moto.url,
            "verify": env["AWS_CA_BUNDLE"],
            "proxies": {"https": env["HTTPS_PROXY"], "http": env["HTTP_PROXY"]},
        }
        return make_client(self._session, service, **(usual | options))

    def instance(self):
        """Start an instance behind the proxy's back, and give its id."""
        started = self._moto.direct(self._session, "ec2").run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)
        self._moto.calls.clear()
        return started["Instances"][0]["InstanceId"]

    def state_of(self, instance):
        found = self._moto.direct(self._session, "ec2").describe_instances(InstanceIds=[instance])
        return found["Reservations"][0]["Instances"][0]["State"]["Name"]
