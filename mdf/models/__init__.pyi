from .contract import Model as Model
