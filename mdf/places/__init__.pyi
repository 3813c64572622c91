from .build import find_places as find_places
from .fixes import clean_fixes as clean_fixes
from .layers import to_geodataframe as to_geodataframe
from .model import PlaceModel as PlaceModel
from .poi_files import read_pois as read_pois
from .settings import Settings as Settings
from .stays import find_stays as find_stays
