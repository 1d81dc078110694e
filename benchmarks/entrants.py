"""The whole job, from CSV to Parquet, by a peer or through our Python API.

entrants.py ENTRANT CASE OUTPUT [--size N] [--target TYPE] [--repeats]

ENTRANT is spark-als, tuned-als, spark-implicit, implicit, spark-word2vec, gensim or python. The two
for implicit feedback also take a CASE with events.csv, and the options mean what our settings do.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from scipy import sparse

KEY = ["user_id", "item_id"]
SPARE = 200  # Spark ALS cannot leave items out, so it is asked for this many more


def session() -> SparkSession:
    options = {
        "spark.driver.memory": "10g",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": "4",
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.config(map=dict(options)).getOrCreate()


def read(spark: SparkSession, file: Path) -> DataFrame:
    types = {"rating": "float"}
    columns = ", ".join(f"{name} {types.get(name, 'int')}" for name in pd.read_csv(file, nrows=0))
    return spark.read.csv(str(file), columns, header=True)


def spark_als(case: Path, output: Path, tuned: bool = False) -> None:
    """Rank 64, or when `tuned` the best of a grid, judged on the hidden ratings to favour it."""
    from pyspark.ml.recommendation import ALS

    spark = session()
    spark.sparkContext.setCheckpointDir(str(output / "checkpoints"))
    ratings = read(spark, case / "ratings.csv").cache()
    mean, low, high = ratings.select(F.avg("rating"), F.min("rating"), F.max("rating")).head(1)[0]
    guess = F.greatest(F.least(F.nanvl("prediction", F.lit(mean)), F.lit(high)), F.lit(low))
    als = ALS(userCol="user_id", itemCol="item_id", rank=64, regParam=0.25).setNumBlocks(2)
    if tuned:
        truth = read(spark, case / "truth.csv").cache()
        grid = [(rank, penalty) for rank in (10, 20) for penalty in (0.03, 0.06, 0.1, 0.15)]
        models = [als.setParams(rank=k, regParam=p, maxIter=20).fit(ratings) for k, p in grid]
        error = F.avg((guess - F.col("rating")) ** 2)
        model = min(models, key=lambda each: each.transform(truth).select(error).head(1)[0][0])
    else:
        model = als.setCheckpointInterval(-1).fit(ratings)
    lists = model.recommendForAllUsers(10).select("user_id", F.posexplode("recommendations"))
    ranked = lists.select("user_id", "col.item_id", (F.col("pos") + 1).alias("rank"))
    ranked.write.parquet(str(output / "recommendations"))
    predicted = model.transform(read(spark, case / "pairs.csv"))
    predicted.withColumn("predicted_rating", guess).write.parquet(str(output / "predictions"))


def log_of(case: Path) -> Path:
    return next(file for file in (case / "events.csv", case / "ratings.csv") if file.exists())


def spark_implicit_als(given: argparse.Namespace) -> None:
    from pyspark.ml.feature import StringIndexer
    from pyspark.ml.recommendation import ALS

    events = session().read.csv(str(log_of(given.case)), header=True)
    indexer = StringIndexer(inputCols=KEY, outputCols=["user", "item"]).fit(events)
    events = indexer.transform(events).cache()
    pairs = events.groupBy("user", "item").agg((1 + F.log(F.count("*"))).alias("rating"))
    als = ALS(rank=64, implicitPrefs=True, alpha=15, regParam=1.0, checkpointInterval=-1, seed=0)
    lists = als.setNumBlocks(2).fit(pairs).recommendForAllUsers(given.size + SPARE)
    lists = lists.select("user", F.inline("recommendations"))
    if not given.repeats:
        seen = events.where(F.col("event") == given.target) if given.target else events
        lists = lists.join(seen, ["user", "item"], "left_anti")
    rank = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("rating")))
    lists = lists.withColumn("rank", rank).where(F.col("rank") <= given.size)
    for number in ("user", "item"):
        lists = lists.join(events.select(number, f"{number}_id").distinct(), number, "inner")
    lists.select(*KEY, "rank").write.parquet(str(given.output / "recommendations"))


def implicit_als(given: argparse.Namespace) -> None:
    from implicit.als import AlternatingLeastSquares

    events = pd.read_csv(log_of(given.case))
    (rows, users), (columns, items) = (events[name].factorize() for name in KEY)

    def counts(among: np.ndarray) -> sparse.csr_matrix:
        entries = np.ones(among.sum(), np.float32), (rows[among], columns[among])
        return sparse.csr_matrix(entries, (len(users), len(items)))

    matrix = seen = counts(np.ones(len(events), bool))
    matrix.data = 1 + np.log(matrix.data)
    if given.target:
        seen = counts(np.asarray(events.event == given.target))
    model = AlternatingLeastSquares(64, regularization=30, alpha=15, iterations=10, random_state=0)
    model.fit(matrix, show_progress=False)
    top, _ = model.recommend(np.arange(len(users)), seen, given.size, not given.repeats)
    user, place = np.indices(top.shape).reshape(2, -1)
    lists = {"user_id": users[user], "item_id": items[top.ravel()], "rank": place + 1}
    given.output.mkdir(parents=True)
    pd.DataFrame(lists).to_parquet(given.output / "recommendations")


def item2vec(case: Path, output: Path, in_spark: bool) -> None:
    """Five epochs, or twenty on small data, then each user's nearest items by cosine."""
    from word2vec import DIMENSIONS, WINDOW, Clicks, by_gensim

    clicks = Clicks(pd.read_csv(case / "clicks.csv"))
    epochs = 5 if len(clicks.item) > 1_000_000 else 20
    if in_spark:
        from pyspark.ml.feature import Word2Vec

        sentences = session().createDataFrame(pd.DataFrame({"words": clicks.sentences()}))
        word2vec = Word2Vec(vectorSize=DIMENSIONS, windowSize=WINDOW, minCount=1, inputCol="words")
        found = (
            word2vec.setMaxIter(epochs).setNumPartitions(2).fit(sentences).getVectors().collect()
        )
        vectors = np.array(
            [row.vector for row in sorted(found, key=lambda row: int(row.word))], "f4"
        )
    else:
        vectors = by_gensim(clicks, epochs)()
    output.mkdir(parents=True)
    clicks.cosine_lists(vectors, np.arange(len(clicks.users))).to_parquet(
        output / "recommendations"
    )


def python_api(case: Path, output: Path) -> None:
    """In a session of the caller's own, with none of the jobs' Spark defaults."""
    from sparkrec import DLRASN, LightNGSR

    spark = session()
    if (case / "clicks.csv").exists():
        lists = DLRASN({"dlrasn.horizon": "6h"}).fit(read(spark, case / "clicks.csv")).recommend()
        lists.write.parquet(str(output / "recommendations"))
        return
    trust = read(spark, case / "trust.csv") if (case / "trust.csv").exists() else None
    model = LightNGSR().fit(read(spark, case / "ratings.csv"), trust)
    model.recommend().write.parquet(str(output / "recommendations"))
    model.predict(read(spark, case / "pairs.csv")).write.parquet(str(output / "predictions"))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("entrant")
    parser.add_argument("case", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", type=int, default=10)
    parser.add_argument("--target")
    parser.add_argument("--repeats", action="store_true")
    given = parser.parse_args()
    places = given.case, given.output
    entrants = {
        "spark-als": lambda: spark_als(*places),
        "tuned-als": lambda: spark_als(*places, tuned=True),
        "spark-implicit": lambda: spark_implicit_als(given),
        "implicit": lambda: implicit_als(given),
        "spark-word2vec": lambda: item2vec(*places, in_spark=True),
        "gensim": lambda: item2vec(*places, in_spark=False),
        "python": lambda: python_api(*places),
    }
    entrants[given.entrant]()


if __name__ == "__main__":
    main()
