"""Divides a data set into sessions as a run does, but without looking for its image files."""

from fscil_plugins._benchmark.datasets import benchmark_of, index_lists_of, open_dataset
from fscil_plugins._benchmark.split import make_split
from fscil_plugins._common.settings import Settings


def open_and_split(name, root, **other_settings):
    settings = Settings(dataset=name, root=root, **other_settings)
    dataset = open_dataset(name, settings.root)
    return dataset, make_split(dataset, benchmark_of(settings), index_lists_of(settings, dataset), settings, 0)


def images_per_session(split):
    return [len(rows) for rows in split.train]
