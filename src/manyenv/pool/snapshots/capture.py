def take(pool, env_ids):
    raise NotImplementedError


def restore(pool, snapshot, env_ids):
    raise NotImplementedError
