"""Apache Iceberg's reference REST catalog on loopback, with tables on local disk or in MinIO."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

from harness.install import REST_CATALOG_JARS
from harness.server import environment
from harness.stores import Store

REGION = "us-east-1"
# Apache's RESTCatalogServer listens on every interface, and has no setting for that. So this mounts its servlet.
LAUNCHER = """
import java.net.InetSocketAddress;
import java.util.HashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

class Launcher {
    public static void main(String[] settings) throws Exception {
        var properties = new HashMap<String, String>();
        for (var setting : settings) {
            var pair = setting.split("=", 2);
            properties.put(pair[0], pair[1]);
        }
        var catalog = CatalogUtil.buildIcebergCatalog("tests", properties, new Configuration());
        var routes = new ServletContextHandler();
        routes.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
        var server = new Server(new InetSocketAddress("127.0.0.1", 0));
        server.setHandler(routes);
        server.start();
        System.out.println(server.getURI().getPort());
        System.in.read();
        System.exit(0);
    }
}
"""


def s3_properties(s3: Store) -> dict[str, str]:
    """What Iceberg's libraries need to reach the store, in Java and in Python."""
    return {
        "s3.endpoint": s3.variables["AWS_ENDPOINT_URL"],
        "s3.access-key-id": s3.variables["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": s3.variables["AWS_SECRET_ACCESS_KEY"],
        "s3.path-style-access": "true",
        "client.region": REGION,
    }


@contextmanager
def rest_catalog(folder: Path, s3: Store) -> Iterator[str]:
    """Yields the catalog's URI. A table that is created without a location goes into the folder."""
    hadoop = Path(str(distribution("pyspark").locate_file("pyspark/jars"))).glob("hadoop-client-*.jar")
    jars = [Path(os.environ["CACHE"]) / REST_CATALOG_JARS / "*", *hadoop]
    properties = {
        "type": "jdbc",
        "uri": f"jdbc:sqlite:{folder}/catalog.db",
        "clients": "1",
        "jdbc.schema-version": "V1",
        "warehouse": (folder / "warehouse").as_uri(),
        "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
        **s3_properties(s3),
    }
    (folder / "Launcher.java").write_text(LAUNCHER)
    options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dslf4j.internal.verbosity=ERROR"]
    options += [f"-Djava.io.tmpdir={folder}", "-cp", os.pathsep.join(map(str, jars))]
    command = ["java", *options, str(folder / "Launcher.java"), *map("=".join, properties.items())]
    variables = environment({**s3.variables, "AWS_REGION": REGION, "AWS_EC2_METADATA_DISABLED": "true"})
    # The JVM ends when its standard input is closed, so it never outlives the tests.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables) as process:
        assert process.stdout
        port = process.stdout.readline().strip()
        if not port:
            raise RuntimeError(f"the REST catalog exited with status {process.wait()}")
        yield f"http://127.0.0.1:{port}"
