from .posterior import forest as forest
from .research import censoring_sensitivity as censoring_sensitivity
from .research import influence as influence
