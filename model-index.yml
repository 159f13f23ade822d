Import:
  - configs/association/metafile.yml
  - configs/reid/metafile.yml
