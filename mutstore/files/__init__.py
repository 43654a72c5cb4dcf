"""The files that a store keeps, such as source VCFs and sample tables, each with its versions."""
