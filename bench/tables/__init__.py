"""Tables: `cells` defines their structure, `formats` renders them, and the other modules build them from results."""
