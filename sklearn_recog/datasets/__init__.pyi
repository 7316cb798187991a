from ._bsds import load_bsds500 as load_bsds500
from ._folder import load_image_folder as load_image_folder
from ._objects import make_part_scenes as make_part_scenes
from ._parse import load_parse as load_parse
from ._regions import make_region_scenes as make_region_scenes
from ._silhouettes import make_silhouettes as make_silhouettes
from ._uiuc import load_uiuc_cars as load_uiuc_cars
