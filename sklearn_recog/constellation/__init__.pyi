from ._model import ConstellationModel as ConstellationModel
