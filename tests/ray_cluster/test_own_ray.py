def test_a_pool_shuts_down_only_the_ray_that_it_started(run_script, nodes):
    script = """
        import ray, manyenv
        first, second = (manyenv.make("Taxi", 1, backend="ray") for _ in "12")
        first.close()
        print(second.reset()[0].shape, len(ray.nodes()) > 1)
        second.close()
        print(ray.is_initialized())
    """
    assert run_script(script).splitlines()[-2:] == ["(1,) False", "False"]
    assert run_script(script, RAY_ADDRESS=nodes.address).splitlines()[-2:] == ["(1,) True", "True"]
