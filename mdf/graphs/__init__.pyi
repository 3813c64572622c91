from .export import graph as graph
