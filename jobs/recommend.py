"""spark-submit jobs/recommend.py --model RUN [new events, ratings, trust or clicks] --output OUT"""

import sys

from sparkrec.cli.main import main

sys.exit(main(["recommend", *sys.argv[1:]]))
