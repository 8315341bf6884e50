"""`sbx` with one more API family, made up for tests: a queue whose operation is the first part of its path."""

import sys

from sbx.apis.denials import forbidden
from sbx.apis.family import ApiFamily
from sbx.apis.request import ApiCall
from sbx.cli.main import main
from sbx.policy.api_families import API_FAMILIES, FamilyEntry


class Queue(ApiFamily):
    def recognise(self, request, setup):
        return ApiCall(((f"queue:{request.path.split('/')[1]}",),))

    def denial(self, request, message):
        return forbidden({}, f"queue says: {message}".encode())


FAMILY = Queue()

if __name__ == "__main__":
    # A real family is a file in that package.
    sys.modules["sbx.apis.queue"] = sys.modules[__name__]
    API_FAMILIES.append(FamilyEntry("queue", "queue:purge", "wire.queue_servers", "Queue servers"))
    main()
