# A job for .gitlab-ci.yml. Replace YOUR_PROVGATE_IMAGE with an image that has provgate.
provgate:
  stage: test
  image: YOUR_PROVGATE_IMAGE
  script:
    - provgate verify models/*/ --policy ci --format junit --output provgate.xml
  artifacts:
    when: always
    reports:
      junit: provgate.xml
