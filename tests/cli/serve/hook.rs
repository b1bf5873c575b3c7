//! `auditor hook claude-code`.
