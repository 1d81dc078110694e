"""spark-submit jobs/train.py [--events E] [--ratings R] [--clicks C] [--trust T] --output OUT"""

import sys

from sparkrec.cli.main import main

sys.exit(main(["train", *sys.argv[1:]]))
