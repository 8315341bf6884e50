"""The wire guard's knowledge of APIs: which operation an HTTP request is, and what the command rules say of it.

An *operation* is a name such as `aws:ec2:TerminateInstances`. Its *service* is that name without the last part, and
its *family* is the first part. `family.py` is the seam, `decide.py` the one decision. Nothing here knows mitmproxy.
"""
