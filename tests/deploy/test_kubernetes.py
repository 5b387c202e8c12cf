"""The manifests, applied to a real API server that has no node. The pod's commands then run on this machine."""

import json
import secrets
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme

from tests.deploy.host import DEPLOY, Host, attempt, free_port, run, running, status_at
from tests.outside.tools import program

pytestmark = [
    pytest.mark.outside,
    pytest.mark.timeout(600),
    pytest.mark.skipif(sys.platform != "linux", reason="the API server is built for Linux"),
]


@pytest.fixture
def kubectl(tmp_path):
    """The command line that reaches this test's own API server."""
    store, peers, port = (free_port() for _ in range(3))
    authority, token, own = trustme.CA(), secrets.token_hex(16), tmp_path / "server.pem"
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    (tmp_path / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (tmp_path / "kubeconfig").touch()
    store_url, peer_url, url = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peers}", f"https://127.0.0.1:{port}"
    etcd = [
        *(program("etcd", "etcd"), "--data-dir=etcd", "--unsafe-no-fsync", f"--initial-cluster=default={peer_url}"),
        *(f"--listen-client-urls={store_url}", f"--advertise-client-urls={store_url}"),
        *(f"--listen-peer-urls={peer_url}", f"--initial-advertise-peer-urls={peer_url}"),
    ]
    server = [
        *(program("kube-apiserver", "kubernetes-server"), f"--etcd-servers={store_url}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--tls-cert-file={own}", f"--tls-private-key-file={own}", "--token-auth-file=tokens.csv"),
        *(f"--service-account-key-file={own}", f"--service-account-signing-key-file={own}"),
        *(f"--service-account-issuer={url}", "--service-cluster-ip-range=10.0.0.0/24"),
    ]

    def is_ready():
        return status_at(url + "/readyz", verify=False, headers={"Authorization": f"Bearer {token}"}) == 200

    with (
        running(etcd, tmp_path / "etcd.log", lambda: status_at(store_url + "/health") == 200, cwd=tmp_path),
        running(server, tmp_path / "server.log", is_ready, cwd=tmp_path),
    ):
        yield [
            *(program("kubectl", "kubernetes-client"), f"--kubeconfig={tmp_path}/kubeconfig", f"--server={url}"),
            *(f"--token={token}", f"--certificate-authority={tmp_path}/authority.pem", f"--cache-dir={tmp_path}/cache"),
            *("--namespace=fleetdoor", "--warnings-as-errors"),
        ]


def test_the_manifests_are_admitted_as_restricted_and_their_pod_serves(kubectl, cluster):
    run(*kubectl, "apply", "--validate=strict", "--kustomize", DEPLOY / "kubernetes")
    as_root = '{"spec": {"template": {"spec": {"securityContext": {"runAsUser": 0}}}}}'
    assert "restricted" in attempt(*kubectl, "patch", "deploy/fleetdoor", "--dry-run=server", "-p", as_root).stderr

    def stored(name):
        return json.loads(run(*kubectl, "get", name, "--output=json"))

    deployment = stored("deployment/fleetdoor")["spec"]
    labels, pod = deployment["template"]["metadata"]["labels"], deployment["template"]["spec"]
    assert deployment["replicas"] > 1
    assert stored("service/fleetdoor")["spec"]["selector"] == labels
    assert stored("pdb/fleetdoor")["spec"]["selector"]["matchLabels"] == labels
    [door], [config] = pod["containers"], [each for each in pod["volumes"] if "configMap" in each]
    mounts = {each["name"]: each["mountPath"] for each in door["volumeMounts"]}

    with ExitStack() as stack:
        host = Host(Path(stack.enter_context(tempfile.TemporaryDirectory())))  # short, for the sockets
        for name, text in stored(f"configmap/{config['configMap']['name']}")["data"].items():
            host.write(f"{mounts[config['name']]}/{name}", text)
        Path(host.moved(mounts["sockets"])).mkdir(parents=True)
        for app in pod["initContainers"]:
            assert {"name": "sockets", "mountPath": mounts["sockets"]} in app["volumeMounts"]
            env = host.env | {each["name"]: host.moved(each["value"]) for each in app["env"]}
            probe = [*map(host.moved, app["startupProbe"]["exec"]["command"])]
            log = host.root / f"{app['name']}.log"
            stack.enter_context(
                running(app["command"], log, lambda probe=probe: not attempt(*probe).returncode, env=env)
            )
        host.env |= {f"FLEETDOOR_{name.upper()}": value for name, value in cluster.items()}  # the Secret
        stack.enter_context(host.serving(["fleetdoor", *door["args"]]))
        probes = [door[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")]
        assert [status_at(host.origin + path, headers={"Host": "10.0.0.7:8200"}) for path in probes] == [200] * 3
        apps = ",".join(app["name"] for app in pod["initContainers"])
        run("fleetdoor", "gate", "--expect", apps, "--wait", "30", cwd=host.moved("/etc/fleetdoor"), env=host.env)
