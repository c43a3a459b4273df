"""Hadoop 3.5 on loopback: a plain cluster, and one with Kerberos, TLS, wire encryption and two NameNodes."""

import contextlib
import os
import re
import subprocess
from xml.sax.saxutils import escape

from tests.support.installing import hadoop_classpath, java_tool
from tests.support.loopback import free_ports

LOG4J = """log4j.rootLogger=WARN,stderr
log4j.logger.SecurityLogger=INFO
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.target=System.err
log4j.appender.stderr.layout=org.apache.log4j.SimpleLayout
"""
KRB5_CONF = """[libdefaults]
default_realm = EXAMPLE.COM
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1
[realms]
EXAMPLE.COM = {{
  kdc = 127.0.0.1:{port}
}}
"""


def write_hadoop_xml(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (
        f"<property><name>{k}</name><value>{escape(str(v))}</value></property>\n" for k, v in settings.items()
    )
    path.write_text(f"<configuration>\n{''.join(rows)}</configuration>\n")


class _Cluster:
    """`conf_dir` is a HADOOP_CONF_DIR for clients. Anyone may write in /logs, and nobody in /private."""

    def __init__(self, home, host, client_settings, server_settings, arguments=()):
        self.home, self.conf_dir = home, home / "conf"
        data, http, https, ipc = free_ports(4)
        write_hadoop_xml(self.conf_dir / "core-site.xml", client_settings)
        write_hadoop_xml(self.conf_dir / "hdfs-site.xml", client_settings)
        server_settings = {
            "hadoop.tmp.dir": home,
            "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
            "dfs.replication": 1,
            "dfs.heartbeat.interval": 1,
            "dfs.namenode.safemode.extension": 0,
            "dfs.namenode.redundancy.considerLoad": "false",
            "dfs.datanode.hostname": host,
            "dfs.datanode.address": f"{host}:{data}",
            "dfs.datanode.http.address": f"{host}:{http}",
            "dfs.datanode.https.address": f"{host}:{https}",
            "dfs.datanode.ipc.address": f"{host}:{ipc}",
            **client_settings,
            **server_settings,
        }
        for site in ("core-site.xml", "hdfs-site.xml"):  # hdfs-default.xml outranks core-site.xml
            write_hadoop_xml(home / "server" / site, server_settings)
        (home / "server" / "log4j.properties").write_text(LOG4J)
        for daemon in ("hdfs", "datanode", "static"):  # the web servers insist on them, even if empty
            (home / "server" / "webapps" / daemon).mkdir(parents=True)
        java = [java_tool("java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xshare:auto"]
        java += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={home}"]
        java += ["--add-opens=java.base/java.lang=ALL-UNNAMED"]
        java += ["-cp", f"{home / 'server'}{os.pathsep}{hadoop_classpath()}", "Cluster", home, *arguments]
        env = {k: v for k, v in os.environ.items() if not k.startswith(("HADOOP_", "KRB5"))}
        with open(home / "log", "w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(java, text=True, cwd=home, env=env, **pipes)
        if not self._finished():
            self.close()
            raise RuntimeError(f"HDFS did not start: {self._log()}")

    def stop_datanode(self):
        self._command("stop-datanode")

    def start_datanode(self):
        self._command("start-datanode")

    @contextlib.contextmanager
    def down(self):
        """The DataNode is stopped inside the block, and serves the same blocks again after it."""
        self.stop_datanode()
        try:
            yield
        finally:
            self.start_datanode()

    def close(self):
        self.process.kill()
        self.process.communicate()

    def _command(self, command):
        print(command, file=self.process.stdin, flush=True)
        assert self._finished(), f"{command} failed: {self._log()}"

    def _finished(self):
        return "done\n" in iter(self.process.stdout.readline, "")

    def _log(self):
        return (self.home / "log").read_text()[-4000:]


class Hdfs(_Cluster):
    """One NameNode and one DataNode. `url` and `web_url` have no path."""

    def __init__(self, home):
        rpc, http = free_ports(2)
        self.url, self.web_url = f"hdfs://127.0.0.1:{rpc}", f"webhdfs://127.0.0.1:{http}"
        settings = {"fs.defaultFS": self.url, "dfs.namenode.http-address": f"127.0.0.1:{http}"}
        super().__init__(home, "127.0.0.1", settings, {})


class SecureHdfs(_Cluster):
    """The name service "Prod". The user `trainer` has a `ticket`, a `keytab` and a file of `tokens`."""

    def __init__(self, home):
        kdc, *ports = free_ports(7)
        self.ticket, self.keytab, self.tokens = home / "ticket", home / "trainer.keytab", home / "tokens"
        self.certificate, self.krb5_conf = home / "certificate.pem", home / "client-krb5.conf"
        self.krb5_conf.write_text(KRB5_CONF.format(port=kdc))
        client = {
            "fs.defaultFS": "hdfs://Prod",
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": "privacy",
            "dfs.data.transfer.protection": "privacy",
            "dfs.namenode.kerberos.principal": "hdfs/localhost@EXAMPLE.COM",
            "dfs.nameservices": "Prod",
            "dfs.ha.namenodes.Prod": "nn0,nn1",
            "dfs.client.failover.proxy.provider.Prod": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
        }
        for kind in ("rpc", "http", "https"):
            for node in ("nn0", "nn1"):
                client[f"dfs.namenode.{kind}-address.Prod.{node}"] = f"localhost:{ports.pop()}"
        keytab = home / "hdfs.keytab"
        server = {
            "dfs.namenode.shared.edits.dir": (home / "edits").as_uri(),
            "dfs.block.access.token.enable": "true",
            "dfs.http.policy": "HTTPS_ONLY",
            "dfs.namenode.keytab.file": keytab,
            "dfs.datanode.keytab.file": keytab,
            "dfs.datanode.kerberos.principal": "hdfs/localhost@EXAMPLE.COM",
            "dfs.web.authentication.kerberos.principal": "HTTP/localhost@EXAMPLE.COM",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": "HTTP/localhost@EXAMPLE.COM",
            "hadoop.http.authentication.kerberos.keytab": keytab,
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.signature.secret.file": home / "signature",
        }
        (home / "signature").write_text("test-signature")
        self._make_certificate(home)
        super().__init__(home, "localhost", client, server, [str(kdc)])
        self.issue_token()

    def issue_token(self):
        """Cancel the token in `tokens`, and put a new one there."""
        self._command("issue-token")

    def logins(self):
        """How `trainer` proved who it is, for each RPC connection so far: "KERBEROS" or "TOKEN"."""
        return re.findall(r"Auth successful for trainer\S* \(auth:(\w+)", (self.home / "log").read_text())

    def fail_over(self):
        """Demote the active NameNode and promote the other."""
        self._command("fail-over")

    def _make_certificate(self, home):
        keys = home / "keys.p12"
        keytool = [java_tool("keytool"), "-keystore", keys, "-storepass", "test-keys", "-alias", "localhost"]
        name = ["-dname", "CN=localhost", "-ext", "SAN=dns:localhost,ip:127.0.0.1"]
        subprocess.run([*keytool, "-genkeypair", "-keyalg", "EC", *name], check=True, capture_output=True)
        subprocess.run(
            [*keytool, "-exportcert", "-rfc", "-file", self.certificate], check=True, capture_output=True
        )
        for side in ("server", "client"):
            stores = {"location": keys, "password": "test-keys", "type": "pkcs12"}
            settings = {
                f"ssl.{side}.{s}.{k}": v for s in ("keystore", "truststore") for k, v in stores.items()
            }
            write_hadoop_xml(home / "server" / f"ssl-{side}.xml", settings)
