blaster_library(blaster_config
  LINKS blaster_wire XercesC::XercesC LibXml2::LibXml2 PkgConfig::RE2 fmt::fmt Boost::headers)
