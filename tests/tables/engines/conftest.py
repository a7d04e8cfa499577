import os
import shutil
import sys
import warnings

import pytest


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Start a real cluster: a master, a worker and an executor process, all bound to loopback."""
    pyspark = pytest.importorskip("pyspark", reason="PySpark is not installed: the extra [spark]")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17, and there is no java on the PATH")
    from pyspark.sql import SparkSession

    directory = tmp_path_factory.mktemp("spark")
    environment = {
        "SPARK_HOME": os.path.dirname(pyspark.__file__),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(directory),
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Asia/Kolkata",
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        # Short queries end before compiled code would pay for itself.
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ResourceWarning)
            master = os.environ.get("LEAKTIGHT_TEST_SPARK_MASTER", "local-cluster[1,2,1024]")
            builder = SparkSession.builder.master(master).config(map=settings)
            session = builder.getOrCreate()
        yield session
        session.stop()


@pytest.fixture(params=["duckdb", "spark"])
def engine(request):
    """Each engine that must agree with Polars."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param
