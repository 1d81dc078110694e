"""spark-submit jobs/export.py OUT --url jdbc:postgresql://HOST/DATABASE --table SCHEMA.NAME"""

import sys

from sparkrec.cli.main import main

sys.exit(main(["export", *sys.argv[1:]]))
