def test_each_step_of_a_program_runs_once_for_each_block(spark):
    from sparkrec.blocks.layout import Layout
    from sparkrec.runtime.stages import Stages

    calls = spark.sparkContext.accumulator(0)

    def step(value):
        calls.add(1)
        return 0

    def program(blocks):
        return [("result", blocks.map(step).map(step)), ("summary", None)]

    users = {"users": spark.range(10).toDF("user_id")}
    Stages().stage("test", [], lambda: Layout(spark, 2).run(program, users))
    assert calls.value == 4
