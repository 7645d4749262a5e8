Name = "node1.example.org"
Machine = "node1.example.org"
MyType = "DaemonMaster"
CondorVersion = "$CondorVersion: 25.14.0 2026-12-25 $"
DetectedCpus = 4
DetectedMemory = 1024
DaemonStartTime = 1798216842
LastHeardFrom = 1798217342

Name = "submit.example.org"
Machine = "submit.example.org"
MyType = "DaemonMaster"
CondorVersion = "$CondorVersion: 25.14.0 2026-12-25 $"
DetectedCpus = 4
DetectedMemory = 24102
DaemonStartTime = 1798216842
LastHeardFrom = 1798217342

