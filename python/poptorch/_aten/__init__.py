"""The rules for PyTorch's ops, a family to a module. Importing one registers its rules."""

from . import arithmetic as arithmetic
from . import attention as attention
from . import convolutions as convolutions
from . import copies as copies
from . import factories as factories
from . import losses as losses
from . import norms as norms
from . import pools as pools
from . import products as products
from . import reading as reading
from . import reductions as reductions
from . import views as views
from . import activations as activations
from . import functions as functions
from . import logic as logic
from . import sampling as sampling
from . import embeddings as embeddings
from . import indexing as indexing
from . import padding as padding
from . import scatters as scatters
from . import sorting as sorting
from . import subscripts as subscripts
