"""A real kube-apiserver with etcd, on loopback. It has no node and no controller."""

import contextlib
import json
import os
import secrets
import subprocess

from tests.support import signing
from tests.support.postgres import free_port
from tests.support.stack import wait_until


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.environment = {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "kubectl"),
            **{f"HELM_{kind}_HOME": str(folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")},
        }
        self._processes = []

    def __enter__(self):
        with contextlib.ExitStack() as unless_ready:
            unless_ready.push(self)
            self._start_api_server(self._start_etcd())
            wait_until(self._is_ready)
            unless_ready.pop_all()
        return self

    def run(self, *command, **options):
        environment = os.environ | self.environment
        return subprocess.run(command, env=environment, capture_output=True, text=True, **options)

    def _start(self, program, **flags):
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen([program, *arguments], stdout=log, stderr=log)
        self._processes.append(self.enter_context(process))
        self.callback(process.kill)

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
        )
        return clients

    def _start_api_server(self, etcd):
        port, token = free_port(), secrets.token_hex()
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        signing.new_key(self.folder / "accounts")
        self._start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",  # It would refuse a loopback address.
            secure_port=port,
            cert_dir=self.folder,
            authorization_mode="RBAC",
            token_auth_file=self.folder / "tokens.csv",
            service_account_issuer=f"https://127.0.0.1:{port}",
            service_account_key_file=self.folder / "accounts.pub",
            service_account_signing_key_file=self.folder / "accounts.key",
            service_cluster_ip_range="10.96.0.0/16",
        )
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        kubeconfig = {
            "clusters": [{"name": "tests", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "admin"}}],
            "current-context": "tests",
        }
        (self.folder / "kubeconfig").touch(0o600)
        (self.folder / "kubeconfig").write_text(json.dumps(kubeconfig))

    def _is_ready(self):
        for process in self._processes:
            assert process.poll() is None, (self.folder / "log").read_text()
        return self.run("kubectl", "get", "--raw=/readyz").returncode == 0
