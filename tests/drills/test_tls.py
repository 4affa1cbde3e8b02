"""TLS on both sides at once, with each server's certificate checked at every connection."""

import shutil

from tests.drills.probes import loads, wait_until_flowing, wait_until_ready
from tests.integration.helpers import assert_refused, line_with, scaled
from tests.support.certificates import make_certificate
from tests.support.system import LOOPBACK, free_port
from tests.support.tunnel import start_tunnel


def test_only_the_right_certificates_are_accepted(ferry, new_postgres, new_traffic, clickhouse,
                                                  folder, cleanup):
    server = new_postgres(tls=True)
    source = ferry.add_source("src", server=server)
    traffic = new_traffic(source)
    of_clickhouse, stranger = (make_certificate(folder, name) for name in ("house", "stranger"))
    of_postgres = make_certificate(folder, "postgres")
    port = free_port()

    def serve_postgres_with(certificate):
        shutil.copyfile(certificate.file, server.certificate.file)
        shutil.copyfile(certificate.key, server.certificate.key)
        server.restart()

    def serve_clickhouse_with(certificate):
        tunnel = start_tunnel(certificate, port, clickhouse.http_port, folder)
        cleanup.callback(tunnel.kill)
        return tunnel

    def trust(for_postgres, for_clickhouse):
        ferry.configure(url=f"{source.url}?sslmode=verify-full&sslrootcert={for_postgres.file}")
        ferry.config["destination"] |= {"url": f"https://{LOOPBACK}:{port}",
                                        "ca_file": for_clickhouse.file}

    def assert_nothing_flows(*words):
        process.wait_for_log(line_with("error", "certificate", *words))
        wait_until_ready(ferry, False)
        before = len(traffic.committed)
        traffic.wait_for_more(scaled(15, 200))
        assert not clickhouse.has_id(ferry.table("t"), traffic.committed[before])

    elsewhere = make_certificate(folder, "elsewhere", "DNS:elsewhere.invalid")
    serve_postgres_with(elsewhere)
    tunnel = serve_clickhouse_with(elsewhere)
    trust(elsewhere, elsewhere)
    assert_refused(ferry, "ClickHouse", "certificate")
    tunnel.kill()
    tunnel = serve_clickhouse_with(of_clickhouse)
    trust(elsewhere, of_clickhouse)
    assert_refused(ferry, "src", "certificate", "host name")

    serve_postgres_with(of_postgres)
    trust(stranger, of_clickhouse)
    assert_refused(ferry, "src", "certificate")
    trust(of_postgres, stranger)
    assert_refused(ferry, "ClickHouse", "certificate")

    trust(of_postgres, of_clickhouse)
    traffic.start()
    process = ferry.follow()
    wait_until_flowing(ferry, traffic)

    serve_postgres_with(stranger)
    assert_nothing_flows("sslrootcert")
    serve_postgres_with(of_postgres)
    wait_until_flowing(ferry, traffic)

    tunnel.kill()
    tunnel = serve_clickhouse_with(stranger)
    assert_nothing_flows("ClickHouse")
    tunnel.kill()
    serve_clickhouse_with(of_clickhouse)
    wait_until_flowing(ferry, traffic)
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
