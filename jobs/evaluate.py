"""spark-submit jobs/evaluate.py (the training job's inputs) --output FOLDER"""

import sys

from sparkrec.cli.main import main

sys.exit(main(["evaluate", *sys.argv[1:]]))
