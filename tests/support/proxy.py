"""A gRPC proxy that alters replies, to stand for a registry or a network that cannot be trusted."""

from concurrent.futures import ThreadPoolExecutor

import grpc


class TamperingProxy(grpc.GenericRpcHandler):
    """Passes each reply's bytes through `self.alter(method_name, data)`."""

    def __init__(self, upstream):
        self.alter = lambda _, data: data
        self._upstream = upstream
        self._server = grpc.server(ThreadPoolExecutor(16), handlers=[self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def service(self, details):
        def relay(requests, context):
            metadata = [item for item in details.invocation_metadata if item.key == "authorization"]
            try:
                for data in self._upstream.stream_stream(details.method)(
                    requests, metadata=metadata
                ):
                    yield self.alter(details.method.rsplit("/", 1)[1], data)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(relay)

    def close(self):
        self._server.stop(None).wait()
