"""Explain why requirements can't be installed on a machine, and find what would work.

An `InstallRequest` names requirements and a `Machine`. `solver` resolves it as pip would, from
the metadata in a `Catalogue`. `explanations` turns what blocks it into findings, `remedies`
searches for changes that work, and `advice` puts both together.
"""
