"""`pygame.Rect`, on boxes of every sign, and surfaces."""

import copy
import itertools
import types

import numpy as np
import pygame
import pytest
from support.compiling import assert_refused, assert_same, compile_cases

NUMBERS = np.random.default_rng(0).uniform(-9, 12, (600, 8)).tolist()


def test_collisions_and_clipping():
    def collide(x, y, w, h, *other):
        rect = pygame.Rect(x, y, w, h)
        return (
            (rect.colliderect(other), rect.contains(pygame.Rect(other)), rect == other, bool(rect)),
            (rect.collidepoint(other[:2]), rect.collidelist([rect.move(9, 0), rect])),
            (rect.clipline(other), rect.clipline(x, y, 30 * other[0], 30 * other[1])),
        )

    assert_same(collide, *NUMBERS)


def test_edges_and_moves():
    def move(rect, x, y):
        before = rect.copy()
        rect.center = x, y
        corners = rect.topleft, rect.midtop, rect.bottomright, rect.midleft, rect.size
        rect.right += x
        rect.height = np.int64(y)
        rect.move_ip(y, 1)
        return before, corners, rect.inflate(x, y), rect.centery, rect[2], list(rect)

    assert_same(move, *((pygame.Rect(row[:4]), *row[4:6]) for row in NUMBERS[:60]))


def test_a_new_surface_comes_back_blank_and_an_old_one_keeps_its_pixels():
    def replace(holder, width):
        if width:
            holder.screen = pygame.Surface((width, 3))
        return holder.screen.get_size()

    holders = [types.SimpleNamespace(screen=pygame.Surface((2, 2))) for _ in range(3)]
    for holder in holders:
        holder.screen.fill("red")
    rows = compile_cases(replace, list(zip(holders, (0, 5, -1), strict=True)))
    assert [type(fault.error) for fault in rows.run("call").values()] == [pygame.error]
    for row, (size, color) in enumerate([((2, 2), "red"), ((5, 3), "black")]):
        root = rows.load(row)
        screen = root.arguments[0].screen
        assert root.result == screen.get_size() == size
        assert screen.get_at((1, 1)) == pygame.Color(color)


@pytest.mark.parametrize("use", [copy.deepcopy, copy.copy, lambda screen: screen.fill("red")])
def test_the_pixels_of_a_surface_are_out_of_reach(use):
    assert_refused(use, (pygame.Surface((2, 2)),), match="Surface")


def test_the_frames_of_an_animation_that_init_began():
    cycles = [itertools.cycle([0, 1, 2, 1]) for _ in range(7)]
    for taken, cycle in enumerate(cycles):
        list(itertools.islice(cycle, taken))
    rows = compile_cases(lambda frames: [next(frames) for _ in range(5)], [(c,) for c in cycles])
    rows.run("call")
    for row, cycle in enumerate(cycles):
        root = rows.load(row)
        assert [*root.result, next(root.arguments[0])] == list(itertools.islice(cycle, 6))


def test_a_cycle_over_a_list_that_may_change_is_refused():
    cases = [(itertools.cycle(items), items) for items in ([1, 2], [3, 4])]
    assert_refused(lambda frames, items: next(frames), *cases, match="over a tuple")
